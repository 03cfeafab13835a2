"""Method names, update types, chat actions and reactions of the real Bot API."""


def _split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNMODELLED_METHODS = _split_names("""
    addstickertoset answerchatjoinrequestquery answercustomquery answerguestquery answerinlinequery
    answerprecheckoutquery answershippingquery answerwebappquery approvechatjoinrequest approvesuggestedpost
    banchatmember banchatsenderchat close closeforumtopic closegeneralforumtopic convertgifttostars copymessage
    copymessages createchatinvitelink createchatsubscriptioninvitelink createforumtopic createinvoicelink
    createnewstickerset declinechatjoinrequest declinesuggestedpost deleteallmessagereactions deletebusinessmessages
    deletechatphoto deletechatstickerset deleteephemeralmessage deleteforumtopic deletemessagereaction
    deletestickerfromset deletestickerset deletestory editchatinvitelink editchatsubscriptioninvitelink
    editephemeralmessagecaption editephemeralmessagemedia editephemeralmessagereplymarkup editephemeralmessagetext
    editforumtopic editgeneralforumtopic editmessagecaption editmessagechecklist editmessagelivelocation
    editmessagemedia editstory edituserstarsubscription exportchatinvitelink forwardmessage forwardmessages
    getavailablegifts getbusinessaccountgifts getbusinessaccountstarbalance getbusinessconnection getchat
    getchatadministrators getchatgifts getchatmember getchatmembercount getchatmemberscount getcustomemojistickers
    getfile getforumtopiciconstickers getgamehighscores getmanagedbotaccesssettings getmanagedbottoken
    getmydefaultadministratorrights getmystarbalance getstartransactions getstickerset getuserchatboosts getusergifts
    getuserpersonalchatmessages getuserprofileaudios getuserprofilephotos giftpremiumsubscription hidegeneralforumtopic
    kickchatmember leavechat logout pinchatmessage poststory promotechatmember readbusinessmessage refundstarpayment
    removebusinessaccountprofilephoto removechatverification removemyprofilephoto removeuserverification
    reopenforumtopic reopengeneralforumtopic replacemanagedbottoken replacestickerinset repoststory restrictchatmember
    revokechatinvitelink savepreparedinlinemessage savepreparedkeyboardbutton sendanimation sendaudio
    sendchatjoinrequestwebapp sendchecklist sendcontact sendcustomrequest senddice senddocument sendgame sendgift
    sendinvoice sendlivephoto sendlocation sendmediagroup sendpaidmedia sendphoto sendpoll sendsticker sendvenue
    sendvideo sendvideonote sendvoice setbusinessaccountbio setbusinessaccountgiftsettings setbusinessaccountname
    setbusinessaccountprofilephoto setbusinessaccountusername setchatadministratorcustomtitle setchatdescription
    setchatmembertag setchatpermissions setchatphoto setchatstickerset setchattitle setcustomemojistickersetthumbnail
    setgamescore setmanagedbotaccesssettings setmydefaultadministratorrights setmyprofilephoto setpassportdataerrors
    setstickeremojilist setstickerkeywords setstickermaskposition setstickerpositioninset setstickersetthumb
    setstickersetthumbnail setstickersettitle setuseremojistatus stopmessagelivelocation stoppoll
    transferbusinessaccountstars transfergift unbanchatmember unbanchatsenderchat unhidegeneralforumtopic
    unpinallchatmessages unpinallforumtopicmessages unpinallgeneralforumtopicmessages unpinchatmessage upgradegift
    uploadstickerfile verifychat verifyuser
""")

UPDATE_TYPES = _split_names("""
    message edited_message channel_post edited_channel_post inline_query chosen_inline_result callback_query
    shipping_query pre_checkout_query poll poll_answer my_chat_member chat_member chat_join_request chat_boost
    removed_chat_boost message_reaction message_reaction_count business_connection business_message
    edited_business_message deleted_business_messages purchased_paid_media managed_bot guest_message
""")

CHAT_ACTIONS = _split_names("""
    cancel typing record_video upload_video record_audio record_voice upload_audio upload_voice upload_photo
    upload_document choose_sticker pick_up_location find_location record_video_note upload_video_note
""")

REACTIONS = _split_names("""
    👍 👎 ❤ 🔥 🥰 👏 😁 🤔 🤯 😱 🤬 😢 🎉 🤩 🤮 💩 🙏 👌 🕊 🤡 🥱 🥴 😍 🐳 ❤‍🔥 🌚 🌭 💯 🤣 ⚡ 🍌 🏆 💔 🤨
    😐 🍓 🍾 💋 🖕 😈 😴 😭 🤓 👻 👨‍💻 👀 🎃 🙈 😇 😨 🤝 ✍ 🤗 🫡 🎅 🎄 ☃ 💅 🤪 🗿 🆒 💘 🙉 🦄 😘 💊 🙊 😎
    👾 🤷‍♂ 🤷 🤷‍♀ 😡
""")
